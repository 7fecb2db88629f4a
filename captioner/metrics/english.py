"""Facts about English that both steps of the tokeniser need."""

CLITIC = "'(?:[smd]|re|ve|ll)"
STATES = "az|ark|del|ill|la|mass|miss|ore|pa|tex|wash"  # Abbreviations with a capital, ordinary words without.
BEFORE_NUMBER = ("no", "nos", "fig", "figs", "art", "ca", "op", "pp", "prop")  # Abbreviations only before a number.
