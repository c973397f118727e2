package kubectl

// CordonMark is the annotation by which a Node says that it was belay that cordoned it.
const CordonMark = "belay/cordoned"
