class DemoSettings:
    "x"


def demo(s):
    pass
