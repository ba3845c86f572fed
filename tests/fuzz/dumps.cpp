// Pickles, and from Flight Recorder's dumps to every form of the report.
#include <fmt/format.h>

#include "analysis/load/flight/dump.h"
#include "analysis/load/records/reader.h"
#include "common/clock.h"
#include "targets.h"

namespace ranktrace::fuzz {
namespace {

namespace flight = analysis::flight;
using namespace std::string_view_literals;

// The same data in both forms.
struct Data {
  std::string pickle;
  std::string json;
};

template <typename Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

Data number(uint64_t value) { return {"\x8a\x08" + bytes_of(value), std::to_string(value)}; }

Data text(const std::string& value) {
  return {"X" + bytes_of(static_cast<uint32_t>(value.size())) + value, '"' + value + '"'};
}

Data list(const std::vector<Data>& items) {
  Data all{"](", ""};
  for (const Data& item : items) {
    all.pickle += item.pickle;
    all.json += (all.json.empty() ? "" : ",") + item.json;
  }
  return {all.pickle + "e", "[" + all.json + "]"};
}

Data dict(std::initializer_list<std::pair<const char*, Data>> pairs) {
  Data all{"}(", ""};
  for (const auto& [key, value] : pairs) {
    all.pickle += text(key).pickle + value.pickle;
    all.json += (all.json.empty() ? "" : ",") + text(key).json + ":" + value.json;
  }
  return {all.pickle + "u", "{" + all.json + "}"};
}

// `plan` makes the same choices on all ranks, and `own` those in which a rank strays.
Data random_dump(Random plan, Random& own, int ranks) {
  const auto stray = [&](uint64_t usual) { return own.one_in(150) ? own.edge_number() : usual; };
  const std::string backend = plan.pick({"gloo:", "nccl:"});
  std::array<uint64_t, 2> counts{};
  std::vector<Data> entries;
  const uint32_t forgotten = own.one_in(4) ? own.below(4) : 0;
  for (uint32_t index = 0, total = own.one_in(3) ? own.below(9) : 8; index < total; ++index) {
    const uint32_t group = plan.below(2);
    const uint32_t usual_name = plan.below(9);
    const uint32_t name = own.one_in(40) ? own.below(9) : usual_name;
    constexpr std::array kNames{"send 0->1", "recv 1<-0",         "recv 0<-?",
                                "coalesced", "barrier",           "all_reduce",
                                "gather",    "all_to_all_single", "all_gather"};
    if (name > 3 || (name == 3 && plan.one_in(2))) ++counts.at(group);
    const bool is_over = index + 1 < total && !own.one_in(6);
    const uint64_t time = index * common::kSecond;
    if (index < forgotten) continue;
    entries.push_back(dict({
        {"record_id", number(stray(index))},
        {"pg_id", number(stray(group))},
        {"op_id", number(stray(index))},
        {"process_group", list({text(std::to_string(stray(group))), text("undefined")})},
        {"collective_seq_id", number(stray(counts.at(group)))},
        {"p2p_seq_id", number(stray(0))},
        {"profiling_name", text(backend + kNames.at(name))},
        {"input_sizes", list({list({number(stray(4)), number(stray(2))})})},
        {"output_sizes", list({list({number(stray(8))})})},
        {"input_dtypes", list({text(own.one_in(50) ? "Odd" : "Float")})},
        {"output_dtypes", list({text("Float")})},
        {"state", text(is_over ? "completed" : "scheduled")},
        {"retired", number(is_over || own.one_in(4) ? 1 : 0)},
        {"time_created_ns", number(stray(time))},
        {"time_discovered_completed_ns", number(stray(is_over ? time + 1 : 0))},
        {"timeout_ms", number(stray(600'000))},
        {"frames", list({dict({{"name", text("step")},
                               {"filename", text("/jobs/train.py")},
                               {"line", number(stray(name))}})})},
    }));
  }
  std::string world;
  for (int rank = 0; rank < ranks; ++rank) world += fmt::format("{}, ", stray(rank) % 5000);
  const Data members = dict({{"ranks", text("[" + world + "]")}});
  return dict({{"version", text(plan.pick({"2.1", "2.10"}))},
               {"pg_config", dict({{own.one_in(9) ? "" : "0", members}, {"1", members}})},
               {"pg_status", dict({{"0", dict({{"last_enqueued_collective", number(stray(0))}})}})},
               {"entries", list(entries)}});
}

void visit(const flight::Document& document, const flight::Value& value, size_t depth) {
  require(value.text().size() < 1U << 20, "a text is within its file");
  // A list may hold itself.
  const auto items = document.items(value);
  for (size_t at = 0; at < std::min<size_t>(items.size(), 4) && depth < 4; ++at)
    visit(document, items[items.size() - 1 - at], depth + 1);
}

}  // namespace

bool fuzz_pickles(Random& random) {
  const std::string bytes = random.damaged_text({
      "\x80\x02}q\x00(X\x01\x00\x00\x00kq\x01]q\x02(K\x01M\x02\x01J\xff\xff\xff\xff"
      "eh\x01h\x02\x86q\x03Nu."sv,
      "\x80\x04\x95\x10\x00\x00\x00\x00\x00\x00\x00]\x94(\x8c\x01k\x94\x88\x89\x87\x94h\x00)e"
      "\x8a\x02\x00\x80\x61."sv,
      "\x80\x02]r\x00\x00\x00\x00(G?\xf0\x00\x00\x00\x00\x00\x00(U\x01kj\x00\x00\x00\x00t}NNse."sv,
  });
  flight::Document document;
  try {
    visit(document, flight::read_pickle(bytes, document), 0);
  } catch (const record::ReadError&) {
    return false;
  }
  return true;
}

bool fuzz_dumps(Random& random) {
  const Random plan(random.next());
  const int ranks = 2 + static_cast<int>(random.below(4));
  flight::DumpReader reader(random.one_in(5) ? std::optional(random.below(4)) : std::nullopt);
  std::vector<flight::Dump> dumps;
  for (int rank = 0; rank < ranks; ++rank) {
    const Data data = random_dump(plan, random, ranks);
    std::string bytes = random.one_in(3) ? data.json : "\x80\x02" + data.pickle + ".";
    if (random.one_in(8)) bytes = random.damaged_text({bytes});
    const std::string path = fmt::format("{}/trace_{}", random.one_in(9) ? "a" : "b", rank);
    try {
      dumps.push_back(reader.read(bytes, path));
    } catch (const record::ReadError&) {
      continue;
    }
  }
  const analysis::Job job = flight::join_dumps(std::move(dumps));
  if (!job.ranks.empty()) check_reports(job, random);
  return std::ssize(job.ranks) == ranks;
}

}  // namespace ranktrace::fuzz
