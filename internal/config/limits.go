package config

// The limits on what users write. docs/limits.md states them.
const (
	maxFileSize     = 4 << 20
	maxNesting      = 100    // of brackets, and of operators in a row
	maxGroupDepth   = 8      // of groups in groups
	maxIncludeDepth = 16     // of runbooks in runbooks
	maxBlocks       = 50_000 // with included runbooks expanded
	maxItems        = 10_000 // of one for_each
	maxRetries      = 100
)
