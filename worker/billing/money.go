package billing

import (
	"fmt"
	"strconv"
	"strings"
)

// FormatAmount writes an amount in Stripe's smallest unit as a customer expects to read it.
func FormatAmount(amount int64, currency string) string {
	if amount < 0 {
		return "-" + FormatAmount(max(-amount, 0), currency)
	}
	code := strings.ToUpper(currency)
	var number string
	// This is Stripe's table, which is not ISO 4217's.
	switch code {
	case "BIF", "CLP", "DJF", "GNF", "JPY", "KMF", "KRW", "MGA", "PYG", "RWF", "VND", "VUV", "XAF", "XOF", "XPF":
		number = grouped(amount)
	case "BHD", "JOD", "KWD", "OMR", "TND":
		number = fmt.Sprintf("%s.%03d", grouped(amount/1000), amount%1000)
	default:
		number = fmt.Sprintf("%s.%02d", grouped(amount/100), amount%100)
	}
	if code == "ISK" || code == "UGX" { // They have no decimals, yet Stripe sends them times 100.
		number = strings.TrimSuffix(number, ".00")
	}

	if symbol, ok := symbols[code]; ok {
		return symbol + number
	}
	return number + " " + code
}

var symbols = map[string]string{"USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹", "KRW": "₩"}

// grouped writes a number from 0 up with commas between its thousands.
func grouped(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}
