"""How energy use follows the weather: the basis functions, load shapes and priors that all data share."""
