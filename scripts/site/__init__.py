"""What Quarto does not give: pages that work from disk, a reference, the README's results."""
