"""The form of each layer, and the order in which layers go back to float when the check fails."""

from collections.abc import Callable, Iterator, Sequence

from graphrt.quantizing.calibration import Calibration
from graphrt.quantizing.layers import Form, Layer, first_form, safer_form
from graphrt.quantizing.progress import tracked

_MOST_EXACT_SHARE = 0.5
"""Of the weights. With all of them in float32 any agreement is reached, but nothing is quantised."""
_LEAST_PRICE = 0.002
"""A step that gives up next to nothing should still have to gain something."""


class Choices:
    def __init__(self, layers: Sequence[Layer], calibration: Calibration) -> None:
        self.forms: dict[Layer, Form] = {}
        self.reasons: dict[Layer, str] = {}
        """Why each layer that computes in float32 does."""
        self.put_back: set[Layer] = set()
        self._products = {layer: calibration.positions(layer) * layer.weights.size for layer in layers}
        for layer in layers:
            is_finite = calibration.moments[layer.number].is_finite
            self.forms[layer], reason = first_form(layer, calibration.positions(layer), is_finite)
            if reason:
                self.reasons[layer] = reason

    def integer_share(self) -> float:
        """Of the layers' multiplications, those in 8 bits."""
        return self._integer_products() / (sum(self._products.values()) or 1)

    def _integer_products(self) -> float:
        return sum(self._products[layer] for layer, form in self.forms.items() if form is Form.INTEGER)

    def putting_back(self, cost_of: Callable[[Layer, Form], float]) -> Iterator[Layer]:
        """Each step takes towards float32 the layer that costs most for what it saves, and yields it."""
        all_products = self._integer_products()
        all_weights = sum(layer.weights.size for layer in self.forms)

        def price(layer: Layer) -> float:
            """The share of the gain that its next step gives up: in speed if it computes in 8 bits, else in size."""
            if self.forms[layer] is Form.INTEGER:
                return self._products[layer] / all_products
            return float(layer.weights.size / all_weights)

        quantized = [layer for layer, form in self.forms.items() if form is not Form.EXACT]
        costs = {}
        for layer in tracked(quantized, "Measuring layers"):
            costs[layer] = cost_of(layer, self.forms[layer])
        exact_weights = 0
        while costs:
            layer = max(costs, key=lambda layer: costs[layer] / (price(layer) + _LEAST_PRICE))
            del costs[layer]
            form = safer_form(layer, self.forms[layer])
            if form is Form.STORED:
                self.reasons[layer] = "8-bit arithmetic cost too much agreement"
                costs[layer] = cost_of(layer, form)
            elif exact_weights + layer.weights.size <= _MOST_EXACT_SHARE * all_weights:
                self.reasons[layer] = "8-bit weights cost too much agreement, so it keeps float32 ones"
                exact_weights += layer.weights.size
            else:
                continue
            self.forms[layer] = form
            self.put_back.add(layer)
            yield layer
