from playwright.sync_api import expect

FAILS = "raise ValueError('The data pipeline is not a tree (i.e., one node has 2 consumers)')"


def test_the_extension_explains_under_the_traceback(lab, page):
    lab.open(page, "%load_ext workbench", "def build(ds):\n    ds.batch(32)", FAILS)
    outputs = page.locator(".jp-OutputArea-child")
    expect(outputs.nth(1)).to_contain_text("ds = ds.batch(32)")
    expect(outputs.nth(0)).to_contain_text("Traceback (most recent call last)")


def test_a_bug_is_picked_and_exported(lab, page):
    lab.open(page, "import workbench as wb\nwb.Gallery('not-a-tree')")
    expect(page.get_by_text("discarded-stage").first).to_be_visible()
    page.locator(".widget-dropdown select").select_option(
        label="torch: Ids rounded through float32"
    )
    expect(page.get_by_text("id-precision-loss")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_text("Export float32_ids.py").click()
    assert download.value.suggested_filename == "float32_ids.py"
    assert "torch.Tensor(ids).long()" in download.value.path().read_text(encoding="utf-8")
