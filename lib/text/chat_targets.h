#pragma once

#include "text/jinja/template.h"
#include "text/template_capabilities.h"

namespace stagecoach {

/// The bytes of `whole`, which is `chat` as `write` writes it, that are its learnt turns: from after each one's header
/// to the end of its closing marker. Throws an `InputError` if that cannot be told.
std::vector<Range> find_targets(const Chat& chat, const jinja::Rendering& whole,
                                const TemplateCapabilities& capabilities, ChatWriter write, EdgeRule edges);

}  // namespace stagecoach
