"""The stand-in's simulators."""

import decimal

OLD_TICKETS = {"99": {"title": "Old", "open": True}}  # shared by every instance with a long context


class TicketAPI:
    def _load_scenario(self, scenario, long_context=False):
        self.tickets = scenario.get("tickets", {}) | (OLD_TICKETS if long_context else {})
        self._reads = 0

    def read_ticket(self, number):
        self._reads += 1
        return self.tickets[str(number)]

    def close_ticket(self, number):
        self.tickets[str(number)]["open"] = False
        return {"closed": number}

    def open_ticket(self, title):
        self.tickets[str(len(self.tickets) + 1)] = {"title": title, "open": True}


class MathAPI:
    def power(self, base, exponent):
        return {"result": base**exponent}

    def root(self, number, precision):
        decimal.getcontext().prec = precision
        return {"result": decimal.Decimal(number).sqrt()}


class WebSearchAPI:
    def __init__(self):
        raise AssertionError("The real one uses the network.")
