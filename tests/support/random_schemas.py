"""Random JSON schemas and values, from few enough parts that they often fit each other."""

NAMES = ("a", "b", "ab")
SCALARS = (None, True, False, 0, 1, 1.0, 2.5, -3, "", "a", "ab", "B1")
TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
PATTERNS = ("^a", "b$", r"(?=.*[A-Z])(?=.*\d)\w+", "^(a+)+$")
BAD_PATTERNS = ("(", r"^(a|a?)+\1(?!a)b", "(a{1,99}){1,99}b")
BAD_REFERENCES = ("#/missing", "#anchor", "other.json", "//[", "#/$defs/a/type/0")


def random_value(noise, depth):
    kind = noise.choice(("scalar", "list", "object")) if depth else "scalar"
    if kind == "list":
        return [random_value(noise, depth - 1) for _ in range(noise.randrange(4))]
    if kind == "object":
        return {name: random_value(noise, depth - 1) for name in noise.sample(NAMES, noise.randrange(4))}
    return noise.choice(SCALARS)


def random_schema(noise, *, well_formed):
    """Return a recursive schema. Unless `well_formed`, it may have wrong keywords, and references that loop."""
    maker = _SchemaMaker(noise, well_formed)
    definitions = {name: maker.make(2, may_refer=not well_formed) for name in NAMES}
    return maker.make_object(3, may_refer=True) | {"$defs": definitions}


class _SchemaMaker:
    def __init__(self, noise, well_formed):
        self.noise, self.well_formed = noise, well_formed

    def make(self, depth, may_refer):
        return self.noise.random() < 0.6 if self.noise.random() < 0.15 else self.make_object(depth, may_refer)

    def make_object(self, depth, may_refer):
        noise = self.noise
        makers = self.assertions() | (self.applicators(depth - 1, may_refer) if depth else {})
        schema = {name: makers[name]() for name in noise.sample(list(makers), noise.randint(1, 4))}
        if may_refer and noise.random() < 0.3:
            targets = [f"#/$defs/{name}" for name in NAMES]
            schema["$ref"] = noise.choice(targets if self.well_formed else [*targets, "#", *BAD_REFERENCES])
        if not self.well_formed and noise.random() < 0.3:
            schema[noise.choice([*makers, "$ref", "$id", "$schema", "$dynamicRef"])] = random_value(noise, 2)
        return schema

    def assertions(self):
        noise = self.noise
        counts = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
        bounds = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
        return {
            **dict.fromkeys((*counts, "minContains", "maxContains"), lambda: noise.randrange(3)),
            **dict.fromkeys(bounds, lambda: noise.choice((0.5, 1, 2))),
            "type": lambda: noise.sample(TYPES, noise.randint(1, 4)),
            "enum": lambda: [random_value(noise, 1) for _ in range(5)],
            "const": lambda: random_value(noise, 1),
            "required": lambda: noise.sample(NAMES, 1),
            "dependentRequired": lambda: {"a": ["b"]},
            "uniqueItems": lambda: True,
            "pattern": self.pattern,
        }

    def applicators(self, depth, may_refer):
        def same():
            return self.make(depth, may_refer)

        def member():  # a reference within a member cannot loop
            return self.make(depth, may_refer=True)

        others = ("additionalProperties", "unevaluatedProperties", "unevaluatedItems")
        return {
            **dict.fromkeys(("allOf", "anyOf", "oneOf"), lambda: [same(), same()]),
            **dict.fromkeys(("not", "if", "then", "else"), same),
            **dict.fromkeys(("items", "contains", "propertyNames", *others), member),
            "prefixItems": lambda: [member()],
            "properties": lambda: {name: member() for name in self.noise.sample(NAMES, 2)},
            "patternProperties": lambda: {self.pattern(): member()},
            "dependentSchemas": lambda: {"a": same()},
        }

    def pattern(self):
        return self.noise.choice(PATTERNS if self.well_formed else PATTERNS + BAD_PATTERNS)
