stagecoach_layer(text PUBLIC stagecoach_base PRIVATE stagecoach_dependency::pcre2-8 stagecoach_dependency::utf8proc)
