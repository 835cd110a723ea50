// Programs include this for the macros that say what a build of Ceres lacks. None is defined.
#pragma once
