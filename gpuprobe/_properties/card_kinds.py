"""The kinds of card that only a live GPU's name tells apart."""


def is_geforce(name: str) -> bool:
    return "GeForce" in name


def is_laptop(name: str) -> bool:
    return any(word in name for word in ("Laptop", "Max-Q Design", "Mobile"))
