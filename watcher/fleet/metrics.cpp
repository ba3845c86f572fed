#include "watcher/fleet/metrics.h"

#include <sys/stat.h>

#include <algorithm>

#include "analysis/graph/wait_graph.h"
#include "analysis/knowledge/evidence.h"
#include "analysis/slowness/slowdown.h"
#include "common/files.h"
#include "common/timing.h"
#include "report/verdict/gpu_report.h"
#include "watcher/fleet/labels.h"

namespace ranktrace::watcher {
namespace {

using analysis::Actor;
using analysis::Fate;
using analysis::Record;
using common::kSecond;
namespace format = record::format;

constexpr size_t kMaxRanks = 256;

constexpr std::string_view kFilePrefix = "ranktrace-";
constexpr std::string_view kFileSuffix = ".prom";
constexpr size_t kAttemptDigits = 16;

std::string attempt_of(const analysis::Job& node) {
  return fmt::format("{:0{}x}", node.ranks.front().identity.attempt, kAttemptDigits);
}

// The values are printable, so they hold no line break.
std::string render_labels(const std::vector<Label>& labels) {
  std::string text;
  for (const auto& [name, value] : labels)
    text += fmt::format(",{}=\"{}\"", name, report::with_backslashes(value, "\"\\"));
  return text;
}

class Page {
 public:
  explicit Page(const std::vector<Label>& of_all) : of_all_(render_labels(of_all).substr(1)) {}

  Page& family(std::string_view name, std::string_view help) {
    name_ = fmt::format("ranktrace_{}", name);
    heading_ = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help,
                           name.ends_with("_total") ? "counter" : "gauge");
    return *this;
  }

  template <typename Number>
  void add(Number value, const std::vector<Label>& labels = {}) {
    text_ += std::exchange(heading_, {});
    text_ += fmt::format("{}{{{}{}}} {}\n", name_, of_all_, render_labels(labels), value);
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string of_all_;
  std::string name_;
  std::string heading_;  // Until the family's first sample.
  std::string text_;
};

std::vector<Label> labels_of_rank(const Record& rank) {
  std::vector<Label> labels{{"rank", fmt::to_string(rank.rank())}};
  if (const analysis::Device* device = report::device_of(rank))
    labels.push_back({"gpu", fmt::to_string(device->index)});
  return labels;
}

bool is_work(const analysis::Operation& operation) {
  return operation.parent == 0 && operation.channel() != record::Channel::setup;
}

int64_t gpu_wait_since(const Record& rank, int64_t start) {
  const auto& points = rank.gpu.checkpoints;
  const auto first = std::ranges::lower_bound(points, start, {}, &analysis::Checkpoint::time);
  if (first == points.end()) return 0;
  const auto total = [](const analysis::Checkpoint& point) {
    return point.in_group + point.elsewhere;
  };
  return int64_t{total(points.back()) - total(*first)} * common::kMillisecond;
}

// It needs no other node's records, so it shows a straggler where no watcher sees a whole group.
double wait_ratio(const Record& rank) {
  const auto first = std::find_if(rank.operations.begin(), rank.operations.end(), is_work);
  if (first == rank.operations.end()) return 0;
  const int64_t end = rank.copy_time;
  const int64_t start = std::max(end - timing::kWaitRatioWindow, first->start_time);
  int64_t waited = gpu_wait_since(rank, start);
  for (const analysis::Operation& operation : rank.operations) {
    const bool is_open = operation.state == record::State::started;
    if (!is_work(operation) || operation.has(format::kNonBlocking) ||
        (!is_open && operation.state != record::State::completed))
      continue;
    const int64_t time =
        (is_open ? end : operation.end_time) - std::max(operation.start_time, start);
    waited += std::max<int64_t>(time, 0);
  }
  return std::min(1.0, static_cast<double>(waited) / std::max<int64_t>(end - start, 1));
}

void add_verdict(Page& page, const analysis::Job& node, const Outcome& outcome) {
  page.family("verdict", "1, with the kind of the job's current verdict or notice.")
      .add(1, {{"kind", std::string(name_of(outcome.kind))}});
  page.family("verdict_culprits", "How many ranks it blames, on all nodes.")
      .add(outcome.culprits.size());
  page.family("verdict_step", "The job's own label of the step that it is about.");
  if (outcome.step) page.add(*outcome.step);
  page.family("rank_culprit", "1 for each rank of this node that it blames.");
  size_t listed = 0;
  for (const int number : outcome.culprits) {
    const Record* rank = node.find(number);
    if (rank != nullptr && listed++ < kMaxRanks) page.add(1, labels_of_rank(*rank));
  }
}

void add_ranks(Page& page, const analysis::Job& node) {
  const auto ranks = std::span(node.ranks).first(std::min(node.ranks.size(), kMaxRanks));
  page.family("rank_operations_total", "The operations that the rank has made.");
  for (const Record& rank : ranks) page.add(rank.operation_count, labels_of_rank(rank));

  page.family("rank_step", "The last step that the rank has labelled.");
  for (const Record& rank : ranks) {
    if (const auto step = rank.step_of(rank.operation_count + 1))
      page.add(*step, labels_of_rank(rank));
  }

  page.family("rank_wait_ratio", "The share of the last 30 s that the rank spent in operations.");
  for (const Record& rank : ranks) page.add(wait_ratio(rank), labels_of_rank(rank));

  page.family("rank_wait_seconds", "How long an operation has held the rank up; 0 if none does.");
  const analysis::WaitGraph graph = analysis::graph_waits(node);
  for (const Actor& thread : graph.leaders().first(ranks.size())) {
    page.add(thread.is_held_up() ? static_cast<double>(thread.quiet_time) / kSecond : 0,
             labels_of_rank(*thread.rank));
  }
}

void add_slowdown(Page& page, const analysis::Job& node) {
  const auto slowdown = estimate_slowdown(node);
  if (!slowdown) return;
  page.family("slowdown",
              "The job's time, over its time with the work of this node's ranks evened out.")
      .add(slowdown->factor);
  page.family("loss_ratio", "The share of the job's time that is lost to each cause.");
  for (const analysis::Loss& loss : slowdown->losses)
    page.add(loss.time / slowdown->time, {{"cause", std::string(name_of(loss.cause))}});
}

// A draft that a killed watcher has left counts too.
bool is_metrics_file(std::string_view name) {
  if (!name.starts_with(kFilePrefix)) return false;
  name.remove_prefix(kFilePrefix.size());
  if (name.find_first_not_of("0123456789abcdef") != kAttemptDigits) return false;
  name.remove_prefix(kAttemptDigits);
  return name.starts_with(kFileSuffix) &&
         name.find_first_not_of(".0123456789", kFileSuffix.size()) == std::string_view::npos;
}

}  // namespace

std::string render_metrics(const analysis::Job& node, const Outcome& outcome, bool is_running) {
  std::vector<Label> labels = labels_of_job(node.ranks.front());
  labels.push_back({"node", report::printable(node.ranks.front().host, kMaxLabelBytes)});
  labels.push_back({"attempt", attempt_of(node)});
  Page page(labels);
  page.family("running", "1 until the job's ranks on this node have ended.")
      .add(is_running ? 1 : 0);
  page.family("update_timestamp_seconds", "When this was written.")
      .add(common::wall_time() / kSecond);
  page.family("world_size", "The job's ranks on all nodes.").add(node.world_size);
  page.family("ranks", "The job's ranks on this node, by fate.");
  for (const Fate fate :
       {Fate::running, Fate::finished, Fate::failed, Fate::stopped, Fate::vanished}) {
    page.add(std::count_if(node.ranks.begin(), node.ranks.end(),
                           [&](const Record& rank) { return analysis::fate_of(rank) == fate; }),
             {{"fate", std::string(name_of(fate))}});
  }
  add_verdict(page, node, outcome);
  if (is_running) add_ranks(page, node);
  if (is_running) add_slowdown(page, node);
  return page.text();
}

std::string metrics_file_name(const analysis::Job& node) {
  return fmt::format("{}{}{}", kFilePrefix, attempt_of(node), kFileSuffix);
}

void remove_stale_metrics(const std::string& folder) {
  common::for_each_name(folder.c_str(), [&](std::string_view name) {
    const std::string path = fmt::format("{}/{}", folder, name);
    struct stat status {};
    if (is_metrics_file(name) && lstat(path.c_str(), &status) == 0 && status.st_uid == geteuid() &&
        common::wall_time() - common::nanoseconds(status.st_mtim) > timing::kStaleMetrics)
      unlink(path.c_str());
  });
}

}  // namespace ranktrace::watcher
