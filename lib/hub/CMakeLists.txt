stagecoach_layer(hub PUBLIC stagecoach_base PRIVATE CURL::libcurl)
