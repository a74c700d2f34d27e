#pragma once

#include <string>
#include <string_view>

#include "text/chat_template.h"
#include "text/framing.h"

namespace stagecoach {

// A saved model's chat template starts with some Jinja that frames a bare question as the model's training did, so that
// any server gets the trained behaviour. Stagecoach frames questions itself, and reads the template without it.

/// Whether the template's arguments give way to those of a request. llama.cpp always passes "enable_thinking".
enum class Arguments : std::uint8_t { kDefaults, kForced };

/// The Jinja to put before that of `chats`. Empty if there is nothing to frame.
std::string framing_preamble(const ChatTemplate& chats, const Framing& framing, Arguments arguments);

/// For a model that was trained on plain prompts: a template that writes only the questions and the answers.
std::string plain_template(const Framing& framing);

/// `jinja`, which is from `folder`, without its preamble if that folder's stagecoach.json stands in for it.
std::string without_preamble(std::string jinja, const fs::path& folder);

}  // namespace stagecoach
