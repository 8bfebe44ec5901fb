"""End-use estimates from questionnaire responses, for surveys that have no engineering estimates.

There are two methods. `uec` multiplies appliance ownership by a unit energy consumption (UEC), and
`questions` maps the responses to the inputs of the built-in engineering model. `columns` runs both.
"""
