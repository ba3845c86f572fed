#include "cli/bundle_writer.h"

#include "analysis/load/file_kinds.h"
#include "analysis/load/frame_keeper.h"
#include "analysis/load/load.h"
#include "record/bundle/bundle.h"
#include "report/text/terminal.h"
#include "report/verdict/explain.h"

namespace ranktrace::cli {
namespace {

// A reader takes one pack at a time on each core.
constexpr size_t kUsualPackBytes = size_t{32} << 20;

void print_pack(std::string_view pack) {
  const std::string lines = record::as_bundle_lines(pack);
  // A pipe takes this much in one piece, so that another node's lines cannot come between.
  for (size_t at = 0; at < lines.size(); at += PIPE_BUF)
    report::print(std::string_view(lines).substr(at, PIPE_BUF));
}

void copy_bundle(const std::string& path) {
  for (const std::string& pack :
       record::read_bundle(analysis::read_file(path, record::kMaxBundleBytes)).packs)
    print_pack(pack);
}

}  // namespace

BundleWriter::BundleWriter(uint32_t history, bool resolves)
    : history_(history), resolves_(resolves) {
  symbolizer_.copy_into(resolved_);
}

void BundleWriter::add_file(const std::string& path) {
  // All of it is loaded, so that a new seal cannot cover up damage in a part that is left out.
  const record::LoadResult result = image_.load(path.c_str());
  if (result == record::LoadResult::foreign) {
    return analysis::kind_by_content(path) == analysis::FileKind::bundle ? copy_bundle(path)
                                                                         : add_pack(path);
  }
  analysis::check_result(result, image_);
  const record::format::Header& header = image_.header();
  if (image_.is_live() && header.observed.death_time == 0 &&
      analysis::is_gone_from_this_node(header.identity))
    image_.mark_as_dead();
  add_loaded_record();
}

void BundleWriter::add_pack(const std::string& path) {
  std::string content;
  for (const record::Part& part :
       record::unpack(analysis::read_file(path, record::kMaxPackBytes), content)) {
    if (part.kind != record::PartKind::record) continue;
    analysis::check_result(image_.load_bytes(part.bytes), image_);
    add_loaded_record();
  }
}

// Each is sealed anew, since an older record may hold raw memory.
void BundleWriter::add_loaded_record() {
  image_.shorten(history_);
  const std::string_view bytes = image_.seal(analysis::frame_keeper());
  if (bytes.empty()) throw std::bad_alloc();
  if (resolves_) resolve(reader_.read(bytes, ""));
  if (pack_.size() + bytes.size() > kUsualPackBytes) flush();
  pack_.add(record::PartKind::record, bytes);
}

void BundleWriter::resolve(const analysis::Record& rank) {
  const auto add_stack = [&](const std::shared_ptr<const analysis::Stack>& stack) {
    if (stack && seen_stacks_.insert(stack.get()).second)
      report::trace_of(rank, stack.get(), symbolizer_);
  };
  std::set<const analysis::Error*> errors{rank.exit_request.get(), rank.gpu.first_failure.get(),
                                          rank.gpu.last_failure.get(), rank.gpu.fault.get()};
  for (const auto& error : rank.errors) errors.insert(error.get());
  for (const analysis::Operation& operation : rank.operations) {
    add_stack(operation.site);
    errors.insert(operation.handling.get());
  }
  for (const analysis::Error* error : errors) {
    if (error != nullptr) report::explain(rank, *error, symbolizer_);
  }
  for (const analysis::ThrowSite& site : rank.throws) add_stack(site.stack);
  for (const analysis::Raise& raise : rank.interpreter.raises) {
    add_stack(raise.error->stack);
    add_stack(raise.handler_end);
  }
  for (const analysis::Launch& launch : rank.gpu.launches) {
    add_stack(launch.site);
    add_stack(launch.kernel);
  }
  for (const auto& sample : rank.samples) add_stack(sample);
  for (const analysis::Snapshot& snapshot : rank.snapshots)
    report::trace_of(rank, snapshot, symbolizer_);
}

void BundleWriter::flush() {
  if (resolves_) pack_.add(record::PartKind::resolved, std::exchange(resolved_, {}).to_bytes());
  print_pack(pack_.finish());
}

}  // namespace ranktrace::cli
