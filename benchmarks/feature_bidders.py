"""LightGBM and Vowpal Wabbit set up as bidders that read a request's features, and the settings to search for each.

Money is in whole ticks. `bid` returns a price or None. `observe` follows every call of it, and is given only what the
peer's `feedback` reveals. `start` holds the settings that a search begins with, `choices` those that it tries, and
`best` those that it found on iPinYou's logs.
"""

import math
import random
from collections import defaultdict
from typing import ClassVar

import lightgbm
import numpy as np
import vowpalwabbit


class PriceHistory:
    """Running statistics of the prices seen for one value of a feature, such as one ad slot."""

    def __init__(self):
        self.count, self.log_sum, self.at_floor, self.last = 0, 0.0, 0, math.nan

    def add(self, price, floor):
        self.count += 1
        self.log_sum += math.log(price)
        self.at_floor += price == floor
        self.last = price

    def inputs(self):
        count = self.count or math.nan
        return self.count, self.at_floor / count, self.log_sum / count, math.log(self.last)


class BoostedTrees:
    """A classifier of "this bid wins", monotone in the bid, which bids the candidate of most expected surplus.

    It sees every price, so each past auction gives `samples` training rows, at bids drawn from its candidates. Those
    are quantiles of past prices, which fall on point masses, with the floor and the last price of the slot and domain.
    It is trained afresh whenever the log has grown by the factor `growth`. Each tree sees the fraction `columns` of the
    inputs, and `domains` says whether the domain is a category as well as a price history.
    """

    package, feedback = "lightgbm", "full"
    start: ClassVar = {"trees": 120, "leaves": 24, "rate": 0.08, "leaf_rows": 150}
    start |= {"samples": 8, "quantiles": 48, "growth": 1.4, "columns": 1.0, "domains": True}
    choices: ClassVar = {
        "domains": [False],
        "leaves": [12, 48],
        "leaf_rows": [50, 400],
        "rate": [0.04, 0.16],
        "columns": [0.6],
        "trees": [60, 200],
        "samples": [16, 48],
        "quantiles": [96],
        "growth": [1.15],
    }
    best: ClassVar = start | {"domains": False, "rate": 0.04, "columns": 0.6, "samples": 16}

    TRACKED = ("slot", "domain")  # the features whose price history is an input
    TOO_RARE = ("slot", "city")  # the features with too many values for a tree to split on
    FIRST_TRAINING = 50  # auctions; until then it bids half the value

    def __init__(self, names, seed, *, trees, leaves, rate, leaf_rows, samples, quantiles, growth, columns, domains):
        left_out = self.TOO_RARE if domains else (*self.TOO_RARE, "domain")
        self.codes = {name: {} for name in names if name not in left_out}
        self.histories = {name: defaultdict(PriceHistory) for name in self.TRACKED}
        self.parameters = {"objective": "binary", "num_iterations": trees, "num_leaves": leaves, "learning_rate": rate}
        self.parameters |= {"min_data_in_leaf": leaf_rows, "feature_fraction": columns}
        self.parameters |= {"seed": seed, "num_threads": 1, "verbose": -1, "force_col_wise": True}
        self.samples, self.quantiles, self.growth = samples, quantiles, growth
        self.random, self.model, self.train_at = np.random.default_rng(seed), None, self.FIRST_TRAINING
        self.requests, self.values, self.prices = [], [], []

    def bid(self, value, floor, features):
        floor = max(floor, 1)
        self.requests.append(self._request(floor, features))
        self.values.append(value)
        if value <= floor:
            return None
        if self.model is None:
            return max(floor, value // 2)
        request = np.array(self.requests[-1:])
        bids = np.unique(self._candidates(request))
        bids = bids[bids < value]
        probabilities = self.model.predict(self._inputs(request.repeat(len(bids), 0), bids), num_threads=1)
        return bids[np.argmax(probabilities * (value - bids))]

    def observe(self, floor, features, price):
        self.prices.append(price)
        for name, histories in self.histories.items():
            histories[features.get(name)].add(price, max(floor, 1))
        if len(self.prices) >= self.train_at:
            self._train()
            self.train_at = len(self.prices) * self.growth

    def _request(self, floor, features):
        """The floor, four numbers for each price history, and a code for each category."""
        request = [floor]
        for name, histories in self.histories.items():
            request += histories[features.get(name)].inputs()
        return request + [codes.setdefault(features[name], len(codes)) for name, codes in self.codes.items()]

    def _candidates(self, requests):
        floors, last_prices = requests[:, :1], np.exp(requests[:, [4, 8]]).round()
        return np.fmax(np.hstack([floors, last_prices, self.levels[None].repeat(len(requests), 0)]), floors)

    @staticmethod
    def _inputs(requests, bids):
        """Six inputs that rise with the bid, and then the request."""
        over_history = np.log(bids)[:, None] - requests[:, [3, 4, 7, 8]]
        return np.hstack([bids[:, None], bids[:, None] - requests[:, :1], over_history, requests])

    def _train(self):
        requests, values, prices = map(np.array, (self.requests, self.values, self.prices))
        self.levels = np.unique(np.quantile(prices, np.linspace(0, 1, self.quantiles), method="lower"))
        candidates = np.sort(self._candidates(requests))
        useful = (candidates < values[:, None]) & (np.diff(candidates, prepend=0) > 0)
        drawn = np.where(useful, self.random.random(useful.shape), 2).argsort()[:, : self.samples]
        rows, places = np.nonzero(np.take_along_axis(useful, drawn, 1))
        bids = candidates[rows, drawn[rows, places]]
        inputs = self._inputs(requests[rows], bids)
        width = inputs.shape[1]
        data = lightgbm.Dataset(
            inputs, bids >= prices[rows], categorical_feature=list(range(width - len(self.codes), width))
        )
        self.model = lightgbm.train(self.parameters | {"monotone_constraints": [1] * 6 + [0] * (width - 6)}, data)


class SquareCB:
    """A contextual bandit whose actions are the floor and `levels` geometric bids, with surplus ÷ value as reward.

    Each of the request's features is crossed with each of the action's. With `coarse`, neighbouring levels also share
    features. With `margin`, an action's features are scaled by 1 − bid ÷ value, so that the weights estimate the win
    probability and what is learned at one value holds at all.
    """

    package, feedback = "vowpalwabbit", "binary"
    start: ClassVar = {"gamma": 1000, "rate": 0.5, "power_t": 0.5, "levels": 20, "margin": False, "coarse": False}
    choices: ClassVar = {
        "margin": [True],
        "gamma": [10, 30, 100, 300, 3000],
        "rate": [0.1, 0.25, 1],
        "coarse": [True],
        "power_t": [0.4, 0.6],
        "levels": [12, 40],
    }
    best: ClassVar = start | {"margin": True, "gamma": 30, "coarse": True}

    BIDS = (4, 200)  # it is told the useful range of bids

    def __init__(self, names, seed, *, gamma, rate, power_t, levels, margin, coarse):
        explore = f"--cb_explore_adf --squarecb --gamma_scale {gamma} -l {rate} --power_t {power_t}"
        self.workspace = vowpalwabbit.Workspace(f"{explore} -q UA -b 22 --quiet" + " --ignore_linear U" * margin)
        self.levels = np.unique(np.geomspace(*self.BIDS, levels).round()).tolist()
        self.margin, self.coarse, self.random = margin, coarse, random.Random(seed)

    def bid(self, value, floor, features):
        floor = max(floor, 1)
        self.value, self.price = value, None
        if value <= floor:
            return None
        bids = [floor, *(level for level in self.levels if floor < level < value)]
        request = " ".join(f"{name}={text}" for name, text in features.items())
        self.lines = [f"shared |U {request} floor={floor} value={round(3 * math.log(value))}"]
        for bid in bids:
            names = f"bid={bid}" if bid > floor else "floor"
            if self.coarse:
                names += f" narrow={int(3 * math.log(bid))} wide={int(1.2 * math.log(bid))} any"
            self.lines.append(f"|A:{1 - bid / value:.3f} {names}" if self.margin else f"|A {names}")
        probabilities = self.workspace.predict(self.lines)
        (self.action,) = self.random.choices(range(len(bids)), probabilities)
        self.price, self.probability = bids[self.action], probabilities[self.action]
        return self.price

    def observe(self, floor, features, won):
        if self.price is not None:
            cost = (self.price / self.value - 1) * won
            self.lines[1 + self.action] = f"0:{cost}:{self.probability} {self.lines[1 + self.action]}"
            self.workspace.learn(self.lines)


PEERS = {peer.package: peer for peer in (BoostedTrees, SquareCB)}
