"""Months as codes, and in English, German, French, Spanish, Italian, Portuguese and Dutch."""

_NAMES = [
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
]

# Each name, whole or cut to three or four letters. "jui" could be June or July.
MONTH_NUMBERS = {
    name[:length]: str(number)
    for number, names in enumerate(_NAMES, 1)
    for name in names.split()
    for length in (3, 4, None)
    if name[:length] != "jui"
}

YEAR_AND_MONTH = "YYYYMM"  # the `measure` of dates such as 202403 and 2024M03
MONTH_CODE = r"^\s*((?:1[89]|20)[0-9]{2})M?(0[1-9]|1[0-2])(?:\.0)?\s*$"
