// The fields that the documents of `report` and `status` share.
#pragma once

#include <cmath>
#include <nlohmann/json.hpp>

#include "report/verdict/slowdown.h"

namespace ranktrace::report {

inline nlohmann::ordered_json location_json(const std::optional<Frame>& frame) {
  if (!frame) return nullptr;
  return {{"file", frame->file}, {"line", frame->line}, {"function", frame->function}};
}

inline nlohmann::ordered_json slowdown_fields(const std::optional<ShownSlowdown>& slowdown) {
  nlohmann::ordered_json fields{{"slowdown", nullptr}, {"losses", nlohmann::ordered_json::array()}};
  if (!slowdown) return fields;
  const auto rounded = [](double number) { return std::round(number * 1000) / 1000; };
  fields["slowdown"] = rounded(slowdown->factor);
  for (const ShownLoss& loss : slowdown->losses) {
    fields["losses"].push_back({{"cause", name_of(loss.cause)},
                                {"ranks", loss.ranks},
                                {"seconds", rounded(loss.seconds)},
                                {"share", rounded(loss.share)},
                                {"text", loss.text},
                                {"location", location_json(loss.location)}});
  }
  return fields;
}

}  // namespace ranktrace::report
