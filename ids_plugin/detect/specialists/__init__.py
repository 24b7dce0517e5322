"""The specialist ensemble: a network for each family of attack, and a model of normal traffic."""
