"""The colours of classes and of numbers on a page."""


def class_colour(code: int) -> str:
    """Give a class its colour. Hues a golden angle apart stay distinct for the most classes."""
    hue = (210 + code * 137.5) % 360
    lightness = (42, 58, 32)[code % 3]
    return f"hsl({hue:.0f} 65% {lightness}%)"


def value_colour(z_score: float) -> str:
    """Shade a number from blue at two deviations below the mean to red at two above it."""
    hue = 295 + 32.5 * min(2.0, max(-2.0, z_score))
    return f"hsl({hue:.0f} 65% 50%)"
