import pytest
from matplotlib.figure import Figure
from PIL import Image

from captioner.errors import CaptionerError
from captioner.reports.plots import plot_curves, plot_gradients

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def figures(monkeypatch):
    saved, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda self, *args, **kw: (saved.append(self), save(self, *args, **kw)))
    return saved


def test_each_measure_is_plotted_at_the_epochs_that_have_it(figures, tmp_path):
    runs = {
        r"$\frac{$": [{"epoch": 0, "BLEU-4": 1}, {"epoch": 1, "loss": 3, "BLEU-4": 9, "seconds": 5}],
        "_tuned": [{"epoch": 1, "reward": 0.8, "BLEU-4": 20}],
    }
    plot_curves(runs, tmp_path / "curves.png")
    panels = {axes.get_title("left"): [line.get_xydata().tolist() for line in axes.lines] for axes in figures[0].axes}
    assert panels == {
        "Training loss": [[[1, 3]], []],
        "Training reward": [[], [[1, 0.8]]],
        "Validation BLEU-4": [[[0, 1], [1, 9]], [[1, 20]]],
    }
    assert [text.get_text() for text in figures[0].legends[0].get_texts()] == list(runs)
    with Image.open(tmp_path / "curves.png") as picture:
        assert picture.format == "PNG"


def test_the_runs_of_a_sweep_look_different_and_match_the_legend(figures, tmp_path):
    plot_curves({f"run {n}": [{"epoch": 1, "loss": n}] for n in range(12)}, tmp_path / "curves.SVG")
    drawn, listed = (
        [(line.get_color(), line.get_marker()) for line in lines]
        for lines in (figures[0].axes[0].lines, figures[0].legends[0].get_lines())
    )
    assert drawn == listed and len(set(drawn)) == 12
    assert b"<svg" in (tmp_path / "curves.SVG").read_bytes()


def test_gradients_are_on_a_log_scale_and_may_vanish(figures, tmp_path):
    plot_gradients({"rnn": [1, 1e-3, 0], "lstm": [1, 0.8, 0.5, 0.4]}, tmp_path / "gradients.png")
    (axes,) = figures[0].axes
    assert axes.get_yscale() == "log"
    assert axes.lines[1].get_xydata().tolist() == [[0, 1], [1, 0.8], [2, 0.5], [3, 0.4]]
    assert 1e-4 < axes.get_ylim()[0] < 1e-3


def test_what_cannot_be_plotted_is_refused(tmp_path):
    with pytest.raises(CaptionerError, match="finished an epoch"):
        plot_curves({"new": []}, tmp_path / "curves.png")
    with pytest.raises(CaptionerError, match=r"\.png"):
        plot_gradients({"rnn": [1, 0.5]}, tmp_path / "gradients.txt")
    assert not list(tmp_path.iterdir())
