# Every parameter, at its default. Copy this file, keep what you change, and pass it as
#   ros2 launch usv_derain perception.launch.py params_file:=my.yaml
#   usv-derain evaluate my_bag --params-file my.yaml
# With several cameras, `bow.haze_threshold: 0.7` sets one camera. Relative paths are relative to this file.
/**:
  ros__parameters:
    # -- Cameras --
    # the camera topic, or several separated by commas
    image: [image_raw]
    # names for several cameras; by default, the part of each topic that differs
    cameras: ""

    # -- Models: fixed while the node runs --
    # streak-small (auto on a CPU or Jetson), streak-base (auto elsewhere), two-stage or a file
    derain_model: auto
    # veil, dbcgan-slim or a file
    dehaze_model: veil
    # ship-n, a file from train, or an Ultralytics .pt, .onnx or .engine
    detector_model: ship-n
    # the gate's haze classifier: haze-gauge or a file
    gate_model: haze-gauge
    # the network that recognises a blind camera: view-gauge or a file
    view_model: view-gauge
    # classes to report; by default all, or the vessels of a general-purpose model like COCO's
    classes: ""
    # auto, cpu, cuda or cuda:N
    device: auto
    # torch, openvino or tensorrt; auto is openvino on a CPU and torch on CUDA
    backend: auto
    # compute in FP32 only, with no INT8, FP16 or bfloat16
    full_precision: false

    # -- Restoration --
    # any of derain, dehaze and detect; none passes frames through
    stages: [derain, dehaze, detect]
    # run a restoration stage only when its weather is detected
    gate: true
    # rain level at which the gate opens
    rain_threshold: 0.5
    # haze level at which the gate opens
    haze_threshold: 0.5
    # fraction of the predicted rain to remove
    derain_strength: 1.0
    # fraction of the predicted haze to remove
    dehaze_strength: 1.0
    # fraction of the brightness lost to dehazing that is given back
    keep_exposure: 1.0
    # an image whose black pixels are the vessel's own hull
    mask: ""

    # -- Detection --
    # the detector's input: restored, raw, or both with merged detections
    detect_on: restored
    # long side of the detector's input, in pixels; auto is 640 plus the horizon at native resolution
    detector_size: auto
    # minimum score of a detection; a tenth of it continues a track for 3 s
    confidence: 0.25
    # `confidence` for single classes, such as buoy=0.4,person=0.15
    class_confidence: ""
    # also detect on native-resolution tiles, for distant ships
    tiles: false
    # assign track ids to the detections of a stream
    track: true
    # the TF frame of the contacts; none turns them off
    target_frame: base_link
    # the TF frame in which contacts are tracked; by default odom, or the root above the vessel
    fixed_frame: ""
    # height of the sea surface above base_link; negative if base_link is on deck
    waterline_height_m: 0.0
    # how long a contact that is not seen is still predicted and published
    contact_timeout_sec: 3.0
    # how long a frame's contacts wait for TF at its stamp
    transform_timeout_sec: 0.5
    # standard deviation of the camera's roll and pitch according to TF
    attitude_sigma_deg: 0.5
    # height of the camera above the sea, for a vessel with no TF; 0 takes it from TF
    camera_height_m: 0.0
    # direction of a camera that is not in TF, anticlockwise from the bow
    camera_yaw_deg: 0.0

    # -- Diagnostics --
    # be a managed node, which waits for the configure and activate transitions
    lifecycle: false
    # frame timeout, after which a camera is an ERROR
    silence_sec: 2.0
    # latency from arrival to detections above which a camera is a WARN
    latency_warn_ms: 250.0
    # fraction of dropped frames above which a camera is a WARN
    drop_warn_share: 0.1
    # share of the view behind drops or dirt above which a camera is a WARN
    lens_warn_share: 0.03
