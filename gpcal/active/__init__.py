"""Active learning with calibrated probabilities, and the choice of rows to calibrate on."""

from gpcal.active._choosing import calibrate_actively, choose_rows
from gpcal.active._drawing import draw_rows
from gpcal.active._querying import BeforeTraining, FixedSchedule, WhenMiscalibrated, uncertainty
from gpcal.active._simulation import Simulation, simulate

__all__ = [
    "BeforeTraining",
    "FixedSchedule",
    "Simulation",
    "WhenMiscalibrated",
    "calibrate_actively",
    "choose_rows",
    "draw_rows",
    "simulate",
    "uncertainty",
]
