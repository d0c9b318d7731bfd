"""The sizes that photos are decoded to."""


def uncropped_size(size: int) -> int:
    """The side of the square that crops of this size are cut from: 256 for 224."""
    return round(size * 256 / 224)


def scoring_size(size: int, crops: int) -> int:
    """One crop is the whole photo. Five are cut on the device, from one larger square."""
    return size if crops == 1 else uncropped_size(size)
