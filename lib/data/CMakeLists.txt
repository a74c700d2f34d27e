stagecoach_layer(data PUBLIC stagecoach_text)
