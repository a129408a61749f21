#pragma once

#include "client/python/bindings.h"
#include "proto/program.pb.h"

namespace stoker::python {

/// From the three lists of a Plan, which stoker/_recording/plan.py describes.
proto::CollatedPrograms to_programs(const nb::list& programs, const nb::list& arrays,
                                    const nb::list& tables);

}  // namespace stoker::python
