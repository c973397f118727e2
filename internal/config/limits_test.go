package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/belaytest"
)

func valueOf(expression string) string { return `output "o" { value = ` + expression + " }\n" }

// chain returns a runbook of locals, each made by next from the one before, which it calls X.
func chain(length int, first, next string) string {
	text := "locals {\na0 = " + first + "\n"
	for i := 1; i < length; i++ {
		text += fmt.Sprintf("a%d = %s\n", i, strings.ReplaceAll(next, "X", fmt.Sprint("local.a", i-1)))
	}
	return text + "}\n" + valueOf(fmt.Sprint("local.a", length-1))
}

func TestWhatWouldNeverEndIsRefused(t *testing.T) {
	t.Parallel()
	aliases := "a0: &a0 [x, x, x]\n"
	for i := 1; i < 30; i++ {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i, i-1)
	}
	deep := strings.Repeat("[", 9000) + strings.Repeat("]", 9000)
	thousand := "[" + strings.Repeat("0,", 1000) + "]"
	// The body is never evaluated, so that the test is quick, but it is paid for.
	loops := fmt.Sprintf("[for a in %s : [for b in %[1]s : [for c in %[1]s : %[1]s if false]]]", thousand)
	const elements, text, levels, number, operations = "1000000 elements", "64 MiB", "100 levels", "1e1000", "10000000 operations"
	for name, c := range map[string][2]string{
		"aliases":             {valueOf(fmt.Sprintf("yamldecode(%q)", aliases)), elements},
		"an alias of itself":  {valueOf(`yamldecode("&a [*a]")`), levels},
		"deep YAML":           {valueOf(`yamldecode("` + deep + `")`), levels},
		"deep JSON":           {valueOf(`jsondecode("` + deep + `")`), levels},
		"hidden by try":       {valueOf(`try(jsondecode("` + deep + `"), 1)`), levels},
		"a product":           {valueOf(`setproduct(range(1000), range(1000), range(1000))`), "100000 members"},
		"a width":             {valueOf(`format("%9999999999s", "x")`), text},
		"widths in a list":    {valueOf(`formatlist("%999999s", range(1000))`), text},
		"a precision":         {valueOf(`format("%.999999999f", 1)`), number},
		"an indent":           {valueOf(`indent(9999999999, "a\nb")`), text},
		"a separator":         {valueOf(`join(format("%999999s", ""), range(1000))`), text},
		"a replacement":       {chain(9, `"aaaa"`, `replace(X, "a", X)`), text},
		"a pattern":           {chain(9, `"aaaa"`, `replace(X, "/a/", X)`), text},
		"pieces":              {valueOf(`split("", format("%2000000s", ""))`), elements},
		"a sum":               {valueOf(strings.Repeat("1 + ", 20_000) + "1"), "1000 operators"},
		"a sum over lines":    {valueOf("{\nfor k in [] : k =>" + strings.Repeat("1 +\n", 2000) + "1}"), "1000 operators"},
		"splats":              {valueOf("[]" + strings.Repeat("[*]", 2000)), "1000 operators"},
		"directives":          {valueOf(`"` + strings.Repeat("%{if true}", 200) + strings.Repeat("%{endif}", 200) + `"`), levels},
		"loops":               {valueOf(loops), operations},
		"loops in a template": {valueOf(`templatefile("loops.tpl", {})`), operations},
		"loops in a type":     {`variable "v" { type = object({ a = optional(any, ` + loops + `) }) }`, operations},
		"loops in a script":   {command("a", `run = "echo ${length(`+loops+`)}"`), operations},
		"doubled text":        {chain(60, `"xx"`, `"${X}${X}"`), text},
		"a doubled list":      {chain(60, `range(1000)`, `[X, X]`), elements},
		"a squared number":    {chain(60, `3`, `X * X`), number},
		"a written number":    {valueOf(`{ a = 1 }[1e600000000]`), number},
		"a spelled number":    {valueOf(`format("%d", "1e600000000")`), number},
		"a chain of locals":   {chain(1100, `1`, `X`), "limit is 1000"},
	} {
		t.Run(name, func(t *testing.T) {
			site := belaytest.New(t, "")
			site.Write("loops.tpl", "${length("+loops+")}")
			site.Run(c[0]).Rejected(c[1])
		})
	}
}

func TestWhatAHostPrintsHasTheSameLimits(t *testing.T) {
	t.Parallel()
	belaytest.New(t, "").Run(command("a", "read_only = true", `run = "head -c 9000 /dev/zero | tr '\\0' '['"`) +
		valueOf(`can(jsondecode(step.a.stdout))`)).Failed("100 levels")
}

func TestLargeExpressionsWithinTheLimits(t *testing.T) {
	t.Parallel()
	site := belaytest.New(t, "")
	var lines strings.Builder
	for i := range 1100 {
		fmt.Fprintf(&lines, "k%d : -1 + 2 # comment\n", i)
	}
	for expression, want := range map[string]string{
		strings.Repeat("1 + ", 999) + "1":                                           "1000",
		"length({\n" + lines.String() + "})":                                        "1100",
		"/*" + strings.Repeat("(-", 600_000) + "*/ 1":                               "1",
		`length(join("", [for c in split("", format("%50000s", "")) : c]))`:         "50000",
		`length(distinct([for i in range(1000) : { n = i % 10 }]))`:                 "10",
		`distinct(["b", "a", "b"])`:                                                 `["b","a"]`,
		`length(setproduct(range(100), range(100)))`:                                "10000",
		`yamldecode("a: &a [1]\nb: *a").b`:                                          "[1]",
		`jsondecode("[\"` + strings.Repeat("[", 200) + `\"]")[0] != ""`:             "true",
		`[format("%5.1f%% %[1]d", 2), formatlist("%s-%02d", "a", [1, 2])]`:          `["  2.0% 2",["a-01","a-02"]]`,
		`[format("%v", null), join("-", [sensitive("hunter2"), "x"]), toset(null)]`: `["null","[redacted]",null]`,
	} {
		site.Run("output \"o\" {\nvalue = " + expression + "\n}").Done().Says("o = " + want + "\n")
	}
}
