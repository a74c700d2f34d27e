#pragma once

#include "cluster/mesh.h"
#include "comm/world.h"
#include "data/questions.h"
#include "runtime/decoding/answer.h"

namespace stagecoach {

// Rank 0 has the prompts, and gets the answers. Every rank calls these, and the replicas take the prompts in turn.

PromptKind prompt_kind(const Question& question);

/// Gives every rank the form that rank 0 has.
void share_form(World& world, AnswerForm& form);

/// Returns those of this rank's replica.
std::vector<Prompt> deal_prompts(World& world, const Mesh& mesh, std::span<const Prompt> all);

/// `mine` is from one rank of each replica. On rank 0, returns all in the prompts' order, `samples` for each.
std::vector<Answer> gather_answers(World& world, const Mesh& mesh, std::span<const Answer> mine, size_t samples);

}  // namespace stagecoach
