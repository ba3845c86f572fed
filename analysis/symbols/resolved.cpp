#include "analysis/symbols/resolved.h"

#include <nlohmann/json.hpp>

#include "record/bytes.h"

namespace ranktrace::analysis {

using Json = nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Symbol, function, file, line, is_inlined)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UnwoundFrame, address, is_return_address)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Excerpt, lines, problem)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Resolved, symbols, refusals, unwound, excerpts)

std::string Resolved::to_bytes() const {
  return Json(*this).dump(-1, ' ', false, Json::error_handler_t::replace);
}

void Resolved::add_bytes(std::string_view bytes) {
  constexpr int kMaxDepth = 8;
  const auto damaged = [] { return record::ReadError("its resolved frames are damaged"); };
  const auto check_depth = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > kMaxDepth) throw damaged();
    return true;
  };
  try {
    auto other = Json::parse(bytes, check_depth).get<Resolved>();
    std::erase_if(other.symbols, [](const auto& entry) { return entry.second.empty(); });
    std::erase_if(other.unwound, [](const auto& entry) { return entry.second.empty(); });
    symbols.merge(other.symbols);
    refusals.merge(other.refusals);
    unwound.merge(other.unwound);
    excerpts.merge(other.excerpts);
  } catch (const Json::exception&) {
    throw damaged();
  }
}

}  // namespace ranktrace::analysis
