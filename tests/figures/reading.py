"""Reading figures and pages back."""

import html
import re

import numpy as np


def line(axes, label):
    (found,) = [line for line in axes.lines if line.get_label().startswith(label)]
    return tuple(map(np.asarray, found.get_data()))


def ribbon(axes, number=0):
    """The lower and upper edges of a filled band."""
    x, y = axes.collections[number].get_paths()[0].vertices.T
    return np.array([(y[x == at].min(), y[x == at].max()) for at in np.unique(x)]).T


def page_of(fit, folder):
    fit.report(folder / "report.html")
    page = (folder / "report.html").read_text("utf-8")
    return html.unescape(re.sub(r'src="[^"]*"', "", page))


def first_sentence(page):
    return re.search(r'<p class="answer">(.*)</p>', page)[1]


def estimates(sentence):
    """Each "3.1 (2.4 to 3.9)" as a row of numbers."""
    number = r"(−?[\d,.]+)"
    found = re.findall(rf"{number} \((?:95% interval )?{number} to {number}\)", sentence)
    return np.array([[float(n.replace("−", "-").replace(",", "")) for n in row] for row in found])
