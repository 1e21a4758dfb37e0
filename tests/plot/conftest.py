import matplotlib.pyplot as plt
import pytest


@pytest.fixture(autouse=True)
def _without_a_screen():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture
def legend():
    """Return the texts of an axes' legend."""
    return lambda ax: [text.get_text() for text in ax.get_legend().get_texts()]
