# A program that uses none of this layer's code does not load libcurl, though its link line has it.
stagecoach_layer(hub PUBLIC stagecoach_base PRIVATE -Wl,--push-state,--as-needed CURL::libcurl OpenSSL::Crypto -Wl,--pop-state)
