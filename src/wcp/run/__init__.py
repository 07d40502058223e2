"""The fitted model: how it is made, stored, evaluated and exported."""
