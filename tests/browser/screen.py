"""Find the parts of a workbench on a page."""


def pane(page, name):
    return page.get_by_role("region", name=name, exact=True)


def cells(page):
    return pane(page, "Dense").locator(".wb-cell")


def type_in(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
