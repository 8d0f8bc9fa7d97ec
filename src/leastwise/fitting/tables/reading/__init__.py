"""What a fit takes from its rows: the split, the summary and the sample."""
