package report

import (
	"encoding/json"
	"io"
)

// JSON writes the report as one object on one line. Unlike the forms for people, it leaves no row out.
func (r *Report) JSON(w io.Writer) error { return json.NewEncoder(w).Encode(r) }
