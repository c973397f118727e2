package cmd

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// moment is a flag that takes a date, a time or an age.
type moment struct {
	text string
	// from and to are the ends of what was named: a date is a whole day, and 03:15 a whole minute.
	from, to time.Time
}

func (m *moment) Set(text string) error {
	m.text = text
	for layout, length := range map[string]time.Duration{
		time.DateOnly: day, "2006-01-02T15:04": time.Minute, "2006-01-02T15:04:05": time.Second, time.RFC3339: time.Second,
	} {
		if at, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			m.from, m.to = at, at.Add(length)
			return nil
		}
	}
	age, ok := parseAge(text)
	if !ok {
		return errors.New(`write an age such as 36h, 7d or 2w, or in UTC a date such as 2026-03-01 or "2026-03-01 03:15"`)
	}
	m.from = time.Now().Add(-age)
	m.to = m.from
	return nil
}

func (m *moment) String() string { return m.text }
func (*moment) Type() string     { return "when" }
func (m *moment) given() bool    { return m.text != "" }

func parseAge(text string) (time.Duration, bool) {
	for suffix, unit := range map[string]time.Duration{"d": day, "w": 7 * day} {
		if number, ok := strings.CutSuffix(text, suffix); ok {
			n, err := strconv.ParseInt(number, 10, 64)
			return time.Duration(n) * unit, err == nil && n >= 0 && n <= math.MaxInt64/int64(unit)
		}
	}
	age, err := time.ParseDuration(text)
	return age, err == nil && age >= 0 && text != "0"
}
