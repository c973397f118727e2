package script

import (
	"fmt"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const falseSpaces = "\u00a0\u2007\u202f"

// suspect adds to a parser's error the non-breaking space that may be its cause.
func suspect(text string, err error) error {
	at := strings.IndexAny(text, falseSpaces)
	if at < 0 {
		return err
	}
	return fmt.Errorf("%w; line %d of the script has a non-breaking space, which is no space to a shell", err, strings.Count(text[:at], "\n")+1)
}

// pasted finds smart quotes and non-breaking spaces outside quotes, where the shell would take
// them for letters and split the words otherwise than they look.
func pasted(file *syntax.File) (err error) {
	bodies := map[*syntax.Word]bool{} // of here-documents, which are text
	syntax.Walk(file, func(node syntax.Node) bool {
		if redirect, ok := node.(*syntax.Redirect); ok {
			bodies[redirect.Hdoc] = true
		} else if _, ok := node.(*syntax.ParamExp); ok { // its words may be inside quotes
			return false
		} else if word, ok := node.(*syntax.Word); ok && !bodies[word] {
			for _, part := range word.Parts {
				switch bare, ok := part.(*syntax.Lit); {
				case !ok || err != nil:
				case strings.ContainsAny(bare.Value, "“”‘„"):
					err = fmt.Errorf("there are smart quotes in line %d of the script; type straight ones, or put these inside straight ones", bare.Pos().Line())
				case strings.ContainsAny(bare.Value, falseSpaces):
					err = fmt.Errorf("there is a non-breaking space in line %d of the script; type a plain space, or put it in quotes", bare.Pos().Line())
				}
			}
		}
		return err == nil
	})
	return err
}
