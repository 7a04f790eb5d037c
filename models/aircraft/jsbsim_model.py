"""An aircraft of JSBSim's, with its surfaces in our hands and nothing connected to the outside."""

import math
import tempfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError

STATES = ["phi_rad", "theta_rad", "h_ft", "u_fps", "v_fps", "w_fps", "p_radps", "q_radps", "r_radps"]
INPUTS = ["aileron_rad", "elevator_rad", "rudder_rad", "engine1", "engine2", "engine3", "engine4"]

_INITIAL = ["phi-rad", "theta-rad", "h-sl-ft", "u-fps", "v-fps", "w-fps", "p-rad_sec", "q-rad_sec", "r-rad_sec"]
_RATES = [
    *(f"velocities/{name}" for name in ("phidot-rad_sec", "thetadot-rad_sec", "h-dot-fps")),
    *(f"accelerations/{name}dot-ft_sec2" for name in "uvw"),
    *(f"accelerations/{name}dot-rad_sec2" for name in "pqr"),
]
_SURFACES = ["fcs/left-aileron-pos-rad", "fcs/elevator-pos-rad", "fcs/rudder-pos-rad"]
_DAMAGE = """<external_reactions>
<force name="damage" frame="BODY"><location unit="IN"><x>0</x><y>0</y><z>0</z></location>
<direction><x>1</x><y>0</y><z>0</z></direction></force>
<moment name="twist" frame="BODY"><direction><x>1</x><y>0</y><z>0</z></direction></moment>
</external_reactions>"""
_LATITUDE_DEG = 45.0  # Where gravity is nearest to the standard value.


class Simulator:
    """JSBSim's B747, with its fuel frozen. `damage` holds a force and a moment to add (lbf, ft)."""

    def __init__(self, model: str) -> None:
        if model != "B747":
            raise InputError(f'JSBSim\'s "{model}" is not supported. Write jsbsim = "B747".')
        try:
            import jsbsim
        except ImportError:
            raise InputError('JSBSim is not installed. Install the extra: pip install "intervalq[jsbsim]".') from None
        jsbsim.FGJSBBase().debug_lvl = 0
        root = Path(jsbsim.get_default_root_dir())
        self.fdm: Any = jsbsim.FGFDMExec(str(root))
        with tempfile.TemporaryDirectory() as folder:
            _patched(root / "aircraft" / model / f"{model}.xml").write(Path(folder) / f"{model}.xml")
            if not self.fdm.load_model_with_paths(model, folder, str(root / "engine"), str(root / "systems"), False):
                raise InputError(f"JSBSim cannot load its {model}. Reinstall JSBSim.")
        self._initial, self._surfaces = self.nodes(*(f"ic/{name}" for name in _INITIAL)), self.nodes(*_SURFACES)
        self._setting = self.nodes("fcs/flap-pos-deg", "gear/gear-pos-norm")
        self._throttles = self.nodes(*(f"fcs/throttle-cmd-norm[{i}]" for i in range(len(INPUTS) - len(_SURFACES))))
        parts = ("damage/x", "damage/y", "damage/z", "twist/l", "twist/m", "twist/n")
        self.set({f"external_reactions/{part}": 0 for part in parts})
        self.set({"external_reactions/damage/magnitude": 1, "external_reactions/twist/magnitude-lbsft": 1})
        self.damage = self.nodes(*(f"external_reactions/{part}" for part in parts))
        self.set({"gear/gear-cmd-norm": 0, "gear/gear-pos-norm": 0, "propulsion/fuel_freeze": 1})
        self.set({"ic/lat-geod-deg": _LATITUDE_DEG, "ic/terrain-elevation-ft": -30000})
        self.fdm.run_ic()
        self.set({f"external_reactions/damage/location-{a}-in": self.fdm[f"inertia/cg-{a}-in"] for a in "xyz"})

    def nodes(self, *names: str) -> list[Any]:
        """Handles to properties. JSBSim itself would silently create a misspelt one."""
        nodes = [self.fdm.get_property_manager().get_node(name, False) for name in names]
        for name, node in zip(names, nodes, strict=True):
            if node is None:
                raise InputError(f'This JSBSim has no "{name}". Install JSBSim 1.3.')
        return nodes

    def set(self, values: dict[str, float]) -> None:
        for node, value in zip(self.nodes(*values), values.values(), strict=True):
            node.set_double_value(value)

    def configure(self, flaps: float, gear: float) -> None:
        """Place the flaps, in radians, and the gear."""
        for node, value in zip(self._setting, (math.degrees(flaps), gear), strict=True):
            node.set_double_value(value)

    def move(self, effective: list[float]) -> None:
        """Place the surfaces and the throttles. JSBSim's turbines give thrust as the square of the throttle."""
        for node, angle in zip(self._surfaces, effective, strict=False):
            node.set_double_value(angle)
        for node, share in zip(self._throttles, effective[len(_SURFACES) :], strict=True):
            node.set_double_value(max(share, 0.0) ** 0.5)

    def place(self, state: Floats, effective: Floats) -> None:
        """Put the aircraft in a state of `STATES`, with its engines settled."""
        for node, value in zip(self._initial, state, strict=True):
            node.set_double_value(value)
        self.fdm.run_ic()
        self.set({"propulsion/set-running": -1})
        self.move(effective.tolist())
        self.settle()

    def settle(self) -> None:
        """Bring the forces up to date, without letting time pass."""
        self.fdm.suspend_integration()
        # Each pass uses the lift and the rate of alpha from the pass before.
        for _ in range(4):
            self.fdm.run()
        self.fdm.resume_integration()


class StateRates:
    """JSBSim as a function of `STATES` and `INPUTS`."""

    def __init__(self, model: str) -> None:
        self.model, self.simulator = model, Simulator(model)
        self._rates = self.simulator.nodes(*_RATES)

    def __call__(self, state: Floats, effective: Floats) -> Floats:
        self.simulator.place(state, effective)
        return np.array([node.get_double_value() for node in self._rates])


def _patched(path: Path) -> ElementTree.ElementTree:
    """The aircraft's file without its sockets, its output files and its control laws, and with loads for damage."""
    root = ElementTree.parse(path).getroot()
    # The control laws hold a yaw damper, which would move even a jammed rudder.
    for tag in "input", "output", "flight_control":
        for element in root.findall(tag):
            root.remove(element)
    root.append(ElementTree.fromstring(_DAMAGE))
    return ElementTree.ElementTree(root)
