#pragma once

#include <deque>
#include <map>

#include "base/function_ref.h"
#include "runtime/decoding/answer_writer.h"
#include "runtime/decoding/cache_room.h"

namespace stagecoach {

/// With other prompts to fill the products, short pieces cost little, and the start that all share is nearly all whole
/// pieces.
inline constexpr size_t kPromptPiece = 16;

/// What is known of all the prompts beforehand.
struct PromptOutline {
  /// Every prompt starts with it, and is longer.
  std::span<const Token> shared{};
  size_t longest = 0;
  /// How many answers a pipeline starts together. It starts more when half of them are done.
  size_t together = 1;
};

/// Writes all generated text, on one pipeline. Each of its ranks has one, and makes the same calls. No answer depends,
/// in any bit, on the other prompts, on the shared start or on the ranks.
class Answerer {
 public:
  /// Is given more of what the model writes, reasoning included, in whole characters.
  using Sink = FunctionRef<void(std::string_view text)>;

  /// The first two must outlive it. Prompts are prefilled `piece` tokens at a time.
  Answerer(DecodingStages& stages, const AnswerWriter& writer, size_t piece)
      : stages_(stages), writer_(writer), generator_(stages, piece) {}

  /// On all ranks of the job: lets it answer as many prompts at once as fit in `free_bytes`. Without this it takes one
  /// at a time. Throws an `InputError` if the longest prompt does not fit.
  void expect(World& world, const PromptOutline& prompts, std::optional<size_t> free_bytes);

  /// The same check, for a prompt that was not known then.
  void require_room(size_t prompt_tokens) const;

  /// Queues them. They may be started before the earlier ones are done.
  void submit(std::vector<Prompt> prompts);
  /// On the leader: the answers of the earliest call of `submit` that has not had them, a prompt's side by side.
  std::vector<Answer> collect(Sink sink);
  std::vector<Answer> collect() {
    return collect([](std::string_view) {});
  }

 private:
  /// The prompts of one call of `submit`.
  struct Round {
    std::vector<Prompt> prompts;
    std::vector<Answer> answers;
    size_t unanswered = 0;
    /// The next answer to start: its prompt, its sample, and its place in `answers`.
    size_t next_prompt = 0;
    size_t next_sample = 0;
    size_t next_answer = 0;
  };
  struct Running {
    Round* round;
    const Prompt* prompt;
    /// Until the prompt has been read, it stands for several.
    Range samples;
    size_t first_answer;
    AnswerDraft draft;
    /// The bytes that the sink has had.
    size_t shown = 0;
  };

  double share_for(const Prompt& prompt) const { return room_.share_of(writer_.longest_for(prompt.tokens.size())); }
  void prefill_shared_start();
  /// Starts the next answers, if enough of those under way have ended.
  void admit(Sink sink);
  void advance(Sink sink);
  /// Shows its new text, and ends it or gives the model its new tokens. Returns whether it has ended.
  bool settle(Generator::Sequence sequence, Running& running, Sink sink);

  DecodingStages& stages_;
  const AnswerWriter& writer_;
  Generator generator_;
  CacheRoom room_;
  size_t together_ = 1;
  std::vector<Token> shared_tokens_;
  /// Only while there are prompts, since the weights may change after them.
  std::optional<Generator::Sequence> shared_;
  std::deque<Round> rounds_;
  std::map<Generator::Sequence, Running> running_;
};

}  // namespace stagecoach
