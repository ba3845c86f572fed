// The native module through which Python tells of the job's models.
#pragma once

#include "plugin/python/api.h"

namespace ranktrace::collectives::torch {

const plugin::python::Method* training_methods();

}  // namespace ranktrace::collectives::torch
