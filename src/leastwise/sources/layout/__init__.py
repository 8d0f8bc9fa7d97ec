"""Where the table lies in a text file or a sheet, among titles, totals and footnotes."""
