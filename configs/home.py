"""A make-believe house, as an example of a provider.

turntap bench configs/home-suite.json --to ollama --model qwen3:8b --provider configs/home.py:Home
"""


def tool(name, description, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"name": name, "description": description, "parameters": parameters}


ROOM = {"type": "string", "enum": ["kitchen", "bedroom", "hall"]}
DOOR = {"type": "string", "enum": ["front", "back"]}
TEMPERATURES = {"kitchen": 21, "bedroom": 17, "hall": 18.5}


class Home:
    """Each case gets a new one."""

    tools = (
        tool("set_light", "Switch a room's light.", room=ROOM, on={"type": "boolean"}),
        tool("get_temperature", "A room's temperature in Celsius.", room=ROOM),
        tool("set_thermostat", "Set a room's target temperature.", room=ROOM, celsius={"type": "number"}),
        tool("lock_door", "Lock a door.", door=DOOR),
    )

    def __init__(self):
        self.state = {
            "lights": {"kitchen": False, "bedroom": False, "hall": True},
            "thermostats": dict(TEMPERATURES),
            "locked": {"front": False, "back": False},
        }

    def simulate(self, call):
        """Gets only calls that fit `tools`. What it returns or raises goes back to the model."""
        return getattr(self, call["name"])(**call["arguments"])

    def set_light(self, room, on):
        self.state["lights"][room] = on
        return "ok"

    def get_temperature(self, room):
        return {"celsius": TEMPERATURES[room]}

    def set_thermostat(self, room, celsius):
        if not 5 <= celsius <= 30:
            raise ValueError("the thermostat goes from 5 to 30")
        self.state["thermostats"][room] = celsius
        return "ok"

    def lock_door(self, door):
        self.state["locked"][door] = True
        return "ok"
