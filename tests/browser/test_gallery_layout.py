from playwright.sync_api import expect


def test_a_card_fits_its_column_and_matches_the_page(page, lab):
    lab.open(page, "import workbench as wb\nwb.Gallery('not-a-tree')", dark=True)
    gallery = page.locator(".wb-gallery")
    expect(gallery).to_contain_text("discarded · this card, line 2")
    page.evaluate("jupyterapp.shell.expandLeft()")  # with the file browser open, as on a laptop
    page.wait_for_function("document.querySelector('.wb-gallery').clientWidth < 950")
    broken, fixed = (
        gallery.get_by_text(side, exact=True).bounding_box() for side in ("Broken", "Fixed")
    )
    assert broken["y"] == fixed["y"] and broken["x"] < fixed["x"]
    scrolls = "all => all.filter(box => box.scrollWidth > box.clientWidth + 1).length"
    assert gallery.locator(".tex2jax_ignore").evaluate_all(scrolls) == 0
    expect(gallery.locator("pre").last).to_have_css("word-break", "normal")
    expect(gallery.locator("select")).to_have_css("background-image", "none")
    font = gallery.evaluate("box => getComputedStyle(box).fontFamily")
    expect(gallery.locator("select")).to_have_css("font-family", font)
