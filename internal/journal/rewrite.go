package journal

import (
	"bytes"
	"encoding/json"
	"reflect"
)

// Rewrite returns a copy of body in which edit has been applied to every [Text] and to every
// string of every [Data], and reports whether that changed anything. body is left as it was.
//
// It goes by type and not by a list of fields, so that no new field can escape masking.
func Rewrite(body Body, edit func(string) string) (Body, bool) {
	r := rewriter{edit: edit}
	duplicate := reflect.New(reflect.TypeOf(body).Elem())
	duplicate.Elem().Set(reflect.ValueOf(body).Elem())
	r.value(duplicate.Elem())
	return duplicate.Interface().(Body), r.changed
}

type rewriter struct {
	edit    func(string) string
	changed bool
}

func (r *rewriter) value(v reflect.Value) {
	switch {
	case v.Type() == reflect.TypeFor[Text]():
		v.SetString(r.text(v.String()))
	case v.Type() == reflect.TypeFor[Data]():
		v.SetBytes(r.data(v.Bytes()))
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			r.value(v.Field(i))
		}
	case v.Kind() == reflect.Pointer && !v.IsNil():
		duplicate := reflect.New(v.Type().Elem())
		duplicate.Elem().Set(v.Elem())
		v.Set(duplicate)
		r.value(v.Elem())
	case v.Kind() == reflect.Slice && v.Len() > 0:
		v.Set(reflect.AppendSlice(reflect.Zero(v.Type()), v))
		for i := range v.Len() {
			r.value(v.Index(i))
		}
	}
}

func (r *rewriter) text(old string) string {
	edited := r.edit(old)
	r.changed = r.changed || edited != old
	return edited
}

// data edits the strings of a JSON value in place of decoding it, which would reorder its keys
// and round its numbers. Keys are structure and stay.
func (r *rewriter) data(data []byte) []byte {
	var edited []byte
	copied := 0
	for start := 0; start < len(data); start++ {
		if data[start] != '"' {
			continue
		}
		end := start + 1
		for ; end < len(data) && data[end] != '"'; end++ {
			if data[end] == '\\' {
				end++
			}
		}
		end = min(end+1, len(data))
		var old string
		if !bytes.HasPrefix(data[end:], []byte(":")) && json.Unmarshal(data[start:end], &old) == nil {
			if text := r.text(old); text != old {
				literal, _ := json.Marshal(text) // a string always encodes
				edited = append(append(edited, data[copied:start]...), literal...)
				copied = end
			}
		}
		start = end - 1
	}
	if edited == nil {
		return data
	}
	return append(edited, data[copied:]...)
}
