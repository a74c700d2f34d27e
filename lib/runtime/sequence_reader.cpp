#include "runtime/sequence_reader.h"

#include "base/error.h"
#include "base/machine.h"
#include "base/units.h"

namespace stagecoach {
namespace {

/// Enough for efficient products, and few enough to stay in a core's cache.
constexpr size_t kChunkTokens = 384;

}  // namespace

SequenceReader::SequenceReader(HostedModel& loaded, size_t longest, size_t other_bytes) : loaded_(loaded) {
  const size_t threads = loaded.threads.count();
  const auto bytes_with = [&](size_t helpers) {
    const Workload chunk{
        .tokens = std::max(longest, kChunkTokens), .seq_len = longest, .threads = helpers, .sequences = kChunkTokens};
    size_t most = 0;
    for (const auto& layer : loaded.model.layers()) most = std::max(most, layer->cost(chunk).forward_bytes);
    return most + BufferPool::kHugePage;
  };
  const size_t least = resident_bytes() + other_bytes + bytes_with(threads);
  if (least > loaded.budget_bytes) {
    throw InputError("{} needs {} for texts of {} tokens, but its memory budget is {}. Raise --memory-budget.",
                     loaded.source.name, format_bytes(least), longest, format_bytes(loaded.budget_bytes));
  }
  if (threads > 1 && least + threads * bytes_with(1) <= loaded.budget_bytes) pools_.resize(threads);
}

Tensor SequenceReader::read(std::span<const Text> texts) {
  Tensor rows({texts.size(), loaded_.model.sequence_head().outputs()});
  std::vector<Range> chunks;
  for (size_t index = 0, tokens = 0; index < texts.size(); tokens += texts[index++].ids.size()) {
    if (chunks.empty() || tokens + texts[index].ids.size() > kChunkTokens) {
      chunks.push_back({index, index});
      tokens = 0;
    }
    ++chunks.back().end;
  }
  const auto read_one = [&](const Workspace& workspace, Range chunk) {
    read_chunk(workspace, texts.subspan(chunk.begin, chunk.size()), rows.matrix().slice_rows(chunk));
  };
  // Threads that have a chunk each never wait for each other. They share those that are left over.
  const size_t apart = pools_.empty() ? 0 : chunks.size() - chunks.size() % pools_.size();
  loaded_.threads.for_each(apart, [&](size_t index, size_t thread) {
    read_one({Threads(), &pools_[thread]}, chunks[index]);
  });
  for (const Range chunk : std::span(chunks).subspan(apart)) read_one(loaded_.workspace(), chunk);
  return rows;
}

void SequenceReader::read_chunk(const Workspace& workspace, std::span<const Text> texts, Matrix rows) const {
  std::vector<Token> tokens;
  std::vector<Token> labels;
  std::vector<size_t> offsets{0};
  for (const Text& text : texts) {
    labels.resize(tokens.size() + text.unpooled, -1);
    tokens.insert(tokens.end(), text.ids.begin(), text.ids.end());
    labels.resize(tokens.size(), 0);
    offsets.push_back(tokens.size());
  }
  const StepContext step{.workspace = workspace, .training = false, .readout = {rows}};
  CarriedTensors carried;
  const LayerContext context{&step, {offsets}, labels, {}, &carried};
  Tensor hidden = token_tensor(tokens, workspace.pool);
  for (const auto& layer : loaded_.model.layers()) {
    Tape tape;
    hidden = layer->forward(std::move(hidden), tape, context);
  }
}

}  // namespace stagecoach
