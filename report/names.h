// The analysis's types that every part of a report speaks of.
#pragma once

#include "analysis/rules/finding.h"
#include "analysis/symbols/symbolizer.h"

namespace ranktrace::report {

namespace format = record::format;
using analysis::Diagnosis;
using analysis::Error;
using analysis::Finding;
using analysis::Frame;
using analysis::Job;
using analysis::Kind;
using analysis::Operation;
using analysis::Record;
using analysis::Side;
using analysis::Symbolizer;
using analysis::Trace;

}  // namespace ranktrace::report
