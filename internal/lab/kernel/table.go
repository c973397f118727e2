package kernel

import (
	"fmt"
	"slices"
	"strings"
)

// Table lays rows out in columns, of which those named are flush right.
func Table(rows [][]string, right ...int) string {
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], len(cell))
		}
	}
	var out strings.Builder
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			switch {
			case slices.Contains(right, i):
				cell = fmt.Sprintf("%*s", widths[i], cell)
			case i < len(row)-1:
				cell = fmt.Sprintf("%-*s", widths[i], cell)
			}
			cells[i] = cell
		}
		out.WriteString(strings.Join(cells, " ") + "\n")
	}
	return out.String()
}

// Select returns a heading of column names, then those columns of each record. It
// fails on a name that is not a key of known.
func Select(columns []string, known map[string]string, records []map[string]string) ([][]string, error) {
	rows := make([][]string, 1+len(records))
	for _, column := range columns {
		if _, ok := known[column]; !ok {
			return nil, fmt.Errorf("unknown column: %s", column)
		}
		rows[0] = append(rows[0], column)
		for i, record := range records {
			rows[1+i] = append(rows[1+i], record[column])
		}
	}
	return rows, nil
}

// HumanSize writes a number of bytes as util-linux does, such as 1.5G.
func HumanSize(bytes int64) string {
	size, unit := float64(bytes), 0
	for ; size >= 1024; unit++ {
		size /= 1024
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", size), ".0") + "BKMGTPE"[unit:unit+1]
}
