/perception_node:
  ros__parameters:
    backend: auto
    bow:
      confidence: null
      dehaze_strength: null
      derain_strength: null
      detect_on: null
      detector_size: null
      gate: null
      haze_threshold: 0.7
      mask: null
      rain_threshold: null
      stages: null
      tiles: null
      track: null
    cameras: ''
    classes: ''
    confidence: 0.4
    dehaze_model: veil
    dehaze_strength: 1.0
    derain_model: auto
    derain_strength: 1.0
    detect_on: restored
    detector_model: ship-n
    detector_size: 640
    device: auto
    drop_warn_share: 0.1
    full_precision: false
    gate: true
    gate_model: haze-gauge
    haze_threshold: 0.5
    image:
    - /port/image_raw
    - /bow/image_raw
    latency_warn_ms: 250.0
    mask: ''
    port:
      confidence: null
      dehaze_strength: null
      derain_strength: null
      detect_on: null
      detector_size: null
      gate: null
      haze_threshold: null
      mask: null
      rain_threshold: null
      stages: null
      tiles: null
      track: null
    rain_threshold: 0.5
    silence_sec: 2.0
    stages:
    - derain
    - dehaze
    - detect
    start_type_description_service: true
    tiles: false
    track: true
    use_sim_time: false

