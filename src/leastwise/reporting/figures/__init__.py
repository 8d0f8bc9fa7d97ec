"""Each figure as Plotly's plain dictionary, which is far quicker to build than its objects."""
